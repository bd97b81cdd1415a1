<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="2.0" modelName="Two tanks" guid="two-tanks-2">
  <CoSimulation modelIdentifier="tanks" canHandleVariableCommunicationStepSize="true"/>
  <ModelVariables>
    <ScalarVariable name="pump" valueReference="0" causality="input"><Real start="0" min="0" max="1"/></ScalarVariable>
    <ScalarVariable name="upper" valueReference="1" causality="output"><Real/></ScalarVariable>
    <ScalarVariable name="lower" valueReference="2" causality="output"><Real/></ScalarVariable>
    <ScalarVariable name="upper_start" valueReference="3" causality="parameter" variability="fixed"><Real start="0"/></ScalarVariable>
    <ScalarVariable name="lower_start" valueReference="4" causality="parameter" variability="fixed"><Real start="0"/></ScalarVariable>
  </ModelVariables>
  <ModelStructure>
    <Outputs><Unknown index="2"/><Unknown index="3"/></Outputs>
    <InitialUnknowns><Unknown index="2"/><Unknown index="3"/></InitialUnknowns>
  </ModelStructure>
</fmiModelDescription>
